// An upstream that says "Keep-Alive: timeout=N", and answers with the port of the connection's client. It echoes a WebSocket.
import { createServer } from "node:http";

const server = createServer((request, response) => {
  request.resume().on("end", () => response.end(String(request.socket.remotePort)));
});
// Node leaves an upgraded socket open when its client closes, unless the handler ends it.
server.on("upgrade", (_request, socket, early) => {
  socket.write("HTTP/1.1 101 Switching Protocols\r\nConnection: Upgrade\r\nUpgrade: websocket\r\n\r\n");
  socket.write(early);
  socket.on("data", (data) => socket.write(data)).on("error", () => socket.destroy());
});
server.keepAliveTimeout = Number(process.argv[3]) * 1000;
server.listen(Number(process.argv[2]), "127.0.0.1");
