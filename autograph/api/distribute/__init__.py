"""Work on other processes and machines, through Ray. Workers are sent graphs and arrays, never the user's source."""
