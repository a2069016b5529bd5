"""Text in, text out. Each filter has a feed step, a finish step and a limit on what it holds."""
