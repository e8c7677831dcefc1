/**
 * Sends requests from the `exit` event, after which the event loop never turns again. A worker thread
 * has a loop of its own, so it sends them while this thread waits.
 */
import { Worker } from 'node:worker_threads'
import type { Post } from './post.js'

/** The longest that an exit waits, for all backends together. */
const EXIT_WAIT_MS = 2000

export interface LastPost extends Post {
  readonly tls?: object
}

/** It is text, so that it also works from a bundle. `shared` has the count of answers, and then a 1 for each success. */
const SENDER = `
const { posts, shared } = require('node:worker_threads').workerData
function send({ url, headers, body, tls }, done) {
  const { origin, pathname, protocol } = new URL(url)
  if (headers['content-type'] !== 'application/grpc')
    return require('node:' + protocol.slice(0, -1))
      .request(url, { method: 'POST', headers, ...tls }, ({ statusCode }) => done(statusCode < 300))
      .on('error', () => done(false))
      .end(body)
  let status
  const read = (fields) => (status ??= fields['grpc-status'])
  require('node:http2').connect(origin, tls).on('error', () => {})
    .request({ ':method': 'POST', ':path': pathname, ...headers })
    .on('response', read).on('trailers', read).on('error', () => {})
    .on('close', () => done(status === '0'))
    .resume().end(body)
}
posts.forEach((post, at) =>
  new Promise((done) => send(post, done)).catch(() => false).then((isTaken) => {
    Atomics.store(shared, at + 1, Number(isTaken))
    Atomics.add(shared, 0, 1)
    Atomics.notify(shared, 0)
  }))`

let deadline: number | undefined

/** What is left of the exit's wait, which begins at the first call. */
export function readExitWait(): number {
  return (deadline ??= performance.now() + EXIT_WAIT_MS) - performance.now()
}

/** Says of each request whether the backend took it in time. */
export function postBeforeExit(posts: readonly LastPost[]): boolean[] {
  const shared = new Int32Array(new SharedArrayBuffer(4 * (posts.length + 1)))
  // With none of the application's flags, so that its preloads do not run again.
  const env = { ...process.env, NODE_OPTIONS: '' }
  new Worker(SENDER, { eval: true, workerData: { posts, shared }, env, execArgv: [] })
  for (let count = 0; count < posts.length && readExitWait() > 0; count = Atomics.load(shared, 0))
    Atomics.wait(shared, 0, count, readExitWait())
  return posts.map((_, at) => Atomics.load(shared, at + 1) === 1)
}
