"""What a device's front end does to a model. docs/devices.md says which device has which."""
