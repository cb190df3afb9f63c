"""The convex problems of POE and MK-POE."""
