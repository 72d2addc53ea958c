"""What compiled programs call at run time, written with the IR builder so that no C compiler is needed."""
