"""Convert to and from protobuf and configure channels, for the clients and the gateway."""
