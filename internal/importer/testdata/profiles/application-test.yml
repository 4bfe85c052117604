server.port: 0
