"""What lies behind `lsq_scale.plot`: reducing rows to what a picture needs, and drawing it."""
