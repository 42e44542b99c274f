"""From text to map: one small grammar per notation."""
