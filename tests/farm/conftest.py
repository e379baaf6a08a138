from standins.lab import lab as lab
