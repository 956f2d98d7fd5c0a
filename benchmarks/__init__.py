"""skftrl and its peers, timed in turn on a generated click log. Run `make bench`."""
