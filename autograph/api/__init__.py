"""The array library, as plain functions. The modules at the top of the package give them their public names."""
