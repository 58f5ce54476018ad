"""The embedded cluster: a private RabbitMQ, the services and a node, under one supervisor."""
