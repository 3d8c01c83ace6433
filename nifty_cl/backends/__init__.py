"""Raw arrays on one kind of device, behind one protocol."""
