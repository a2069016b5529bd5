follow_live = None
