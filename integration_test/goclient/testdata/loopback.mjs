// The "everything" server listens on every interface, and takes its port from the
// environment. This makes it listen on the address in its last argument instead.
import { Server } from "node:net";

const [host, port] = process.argv.at(-1).split(":");
const listen = Server.prototype.listen;
Server.prototype.listen = function (_, ready) {
  return listen.call(this, Number(port), host, ready);
};
