"""The server's runs, with no HTTP: starting, driving, following and recovering them."""
