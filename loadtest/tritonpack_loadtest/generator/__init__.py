"""What runs inside Locust. Importing these modules patches the process with gevent."""
