"""Every message that Treadle takes, sends or stores, as msgspec structs."""
