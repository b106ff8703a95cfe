"""The load gate: says whether an AAR would load on the devices that it claims to support."""
