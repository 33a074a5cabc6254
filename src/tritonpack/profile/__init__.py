"""Where a request's time goes: by stage, by operator type and by layer."""
