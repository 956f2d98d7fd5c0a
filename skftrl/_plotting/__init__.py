"""The drawing behind `skftrl.plotting`."""
