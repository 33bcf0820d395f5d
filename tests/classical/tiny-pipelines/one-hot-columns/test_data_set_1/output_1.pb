~Boutput_probability¢2
bÃ©casseau2dunlin2knot¢Jè½@?¥C=L>