2
bécasseauBlabel