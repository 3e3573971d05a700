"""What is taken out of a series before it is forecast, and put back after."""
