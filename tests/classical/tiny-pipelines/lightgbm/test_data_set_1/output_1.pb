~Bprobabilities¢2
bÃ©casseau2dunlin2knot¢J4‹?Aøy>íÚ>