"""The interfaces that training libraries speak. All play the same episode for one seed."""
