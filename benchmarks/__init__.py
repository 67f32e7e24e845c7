"""The speed targets. docs/template/speed.md has the method and the latest figures."""
