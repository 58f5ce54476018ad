"""All RabbitMQ I/O: connections, topology, publishing, log reading and leadership."""
