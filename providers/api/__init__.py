"""What the clients of all HTTP APIs share: endpoints, profiles, repairs and failures."""
