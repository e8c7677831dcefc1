// Preloaded into each server that is measured. It tells its parent its port, and its CPU time when asked.
import { Server } from 'node:net'

// Portkey has no option for its address, and would listen on every interface.
const { listen } = Server.prototype
Server.prototype.listen = function (...args) {
  this.once('listening', () => process.send(this.address().port))
  return listen.call(this, 0, '127.0.0.1', ...args.filter((arg) => typeof arg === 'function'))
}

process.on('message', () => process.send(process.cpuUsage())).channel.unref()
