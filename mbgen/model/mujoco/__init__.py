"""Loading, overriding and translating MuJoCo models."""
