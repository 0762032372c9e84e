"""An interior-point method for linear and second-order cones, whose dense rows and columns go to LAPACK."""
