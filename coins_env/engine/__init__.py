"""The compiled rules and their memory. Other packages come in through `rooms.Rooms` alone."""
