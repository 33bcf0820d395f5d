2
unheard ofBcoast