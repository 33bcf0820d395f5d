2
bécasseauBoutput_label