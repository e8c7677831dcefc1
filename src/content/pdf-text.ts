/** Extracts the text of a PDF. That runs in a thread of its own, which can be stopped, and whose globals are not the application's. */
import { existsSync } from 'node:fs'
import { createRequire } from 'node:module'
import { fileURLToPath, pathToFileURL } from 'node:url'
import { Worker } from 'node:worker_threads'
import { unreadable } from '../verdict/fault.js'
import { type Answer, type PdfText, readPages } from './pdf-pages.js'

const MAX_BYTES = 50 * 2 ** 20
const MAX_PAGES = 1000
const MAX_CPU_MS = 20_000
/** On a busy machine, the thread may have to wait for that much CPU. */
const MAX_WAIT_MS = 120_000
const MAX_MEMORY = 2 ** 30

/** Each thread takes a core, so they run one after the other. */
let last: Promise<unknown> = Promise.resolve()

/** @throws TypeError that says why rails cannot read it. */
export async function extractPdfText(bytes: Uint8Array, signal: AbortSignal): Promise<PdfText> {
  if (bytes.length > MAX_BYTES) throw refuse(`is larger than ${MAX_BYTES / 2 ** 20} MiB`)
  const turn = last.then(() => {
    signal.throwIfAborted()
    // A copy, since PDF.js takes over the whole buffer that it is given.
    return extract(new Uint8Array(bytes), signal)
  })
  last = turn.catch(() => {})
  const answer = await turn
  if ('problem' in answer) throw refuse(answer.problem)
  return answer
}

function refuse(problem: string): TypeError {
  return unreadable(`rails cannot read a PDF that ${problem}`)
}

async function extract(bytes: Uint8Array, signal: AbortSignal): Promise<Answer> {
  let library: string
  try {
    library = pathToFileURL(createRequire(import.meta.url).resolve('unpdf')).href
  } catch {
    // An application's bundle has no file that a thread could load.
    return readPages(await import('unpdf'), bytes, MAX_PAGES)
  }
  const code = `const { parentPort, workerData: [library, ...args] } = require('node:worker_threads')
    import(library).then((unpdf) => (${readPages})(unpdf, ...args)).then((answer) => parentPort.postMessage(answer))`
  const worker = new Worker(code, {
    eval: true,
    workerData: [library, bytes, MAX_PAGES, findCharacterMaps()],
    execArgv: [],
    env: {},
  })
  const [deadline, mostCpu] = [Date.now() + MAX_WAIT_MS, readThreadsCpu() + MAX_CPU_MS]
  const most = process.memoryUsage.rss() + MAX_MEMORY
  let watch: NodeJS.Timeout | undefined
  try {
    return await new Promise((resolve, reject) => {
      worker.on('message', resolve).on('error', reject)
      signal.addEventListener('abort', () => reject(signal.reason))
      // A thread's own limits do not cover the buffers into which a small file can unpack.
      watch = setInterval(() => {
        if (Date.now() > deadline || readThreadsCpu() > mostCpu)
          resolve({ problem: 'takes too long to read' })
        if (process.memoryUsage.rss() > most)
          resolve({ problem: 'takes more than 1 GiB of memory to read' })
      }, 100)
    })
  } finally {
    clearInterval(watch)
    await worker.terminate()
  }
}

/** The process's CPU time in milliseconds, without this thread's. Node 20 does not measure a worker's own. */
function readThreadsCpu(): number {
  const { user, system } = process.cpuUsage()
  return (user + system) / 1000 - performance.eventLoopUtilization().active
}

/** The maps of the fonts for Chinese, Japanese and Korean. The build copies them from `pdfjs-dist`. */
function findCharacterMaps(): string | undefined {
  const folders = ['./cmaps/', '../../node_modules/pdfjs-dist/cmaps/']
  return folders.map((folder) => fileURLToPath(new URL(folder, import.meta.url))).find(existsSync)
}
