"""A shop on Django's own Redis cache. stoker.hcl, beside this package, keeps that cache warm and fresh."""
