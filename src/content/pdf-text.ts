/** Extracts the text of a PDF. That runs in a thread of its own, which can be stopped, and whose globals are not the application's. */
import { createRequire } from 'node:module'
import { pathToFileURL } from 'node:url'
import { Worker } from 'node:worker_threads'
import { unreadable } from '../verdict/fault.js'

const MAX_BYTES = 50 * 2 ** 20
const MAX_PAGES = 1000
const MAX_SECONDS = 20
const MAX_MEMORY = 2 ** 30

export interface PdfText {
  readonly text: string
  /** Whether a page has no text, as a scanned one has not. */
  readonly hasBlankPage: boolean
}

type Answer = PdfText | { readonly problem: string }

/** Each thread takes a core, so they run one after the other. */
let last: Promise<unknown> = Promise.resolve()

/** @throws TypeError that says why rails cannot read it. */
export async function extractPdfText(
  bytes: Uint8Array,
  signal: { throwIfAborted(): void },
): Promise<PdfText> {
  if (bytes.length > MAX_BYTES) throw refuse(`is larger than ${MAX_BYTES / 2 ** 20} MiB`)
  const turn = last.then(() => {
    signal.throwIfAborted()
    // A copy, since PDF.js takes over the whole buffer that it is given.
    return extract(new Uint8Array(bytes))
  })
  last = turn.catch(() => {})
  const answer = await turn
  if ('problem' in answer) throw refuse(answer.problem)
  return answer
}

function refuse(problem: string): TypeError {
  return unreadable(`rails cannot read a PDF that ${problem}`)
}

async function extract(bytes: Uint8Array): Promise<Answer> {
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
    workerData: [library, bytes, MAX_PAGES],
    execArgv: [],
    env: {},
  })
  const [deadline, most] = [Date.now() + 1000 * MAX_SECONDS, process.memoryUsage.rss() + MAX_MEMORY]
  let watch: NodeJS.Timeout | undefined
  try {
    return await new Promise((resolve, reject) => {
      worker.on('message', resolve).on('error', reject)
      // A thread's own limits do not cover the buffers into which a small file can unpack.
      watch = setInterval(() => {
        if (Date.now() > deadline)
          resolve({ problem: `takes more than ${MAX_SECONDS} seconds to read` })
        if (process.memoryUsage.rss() > most)
          resolve({ problem: 'takes more than 1 GiB of memory to read' })
      }, 100)
    })
  } finally {
    clearInterval(watch)
    await worker.terminate()
  }
}

/** The thread gets this function as source text, so it may use nothing but its arguments. */
async function readPages(
  unpdf: typeof import('unpdf'),
  data: Uint8Array,
  maxPages: number,
): Promise<Answer> {
  await unpdf.getResolvedPDFJS()
  try {
    // PDF.js runs a document's scripts only in its viewer, and with these settings fetches nothing.
    const settings = {
      verbosity: 0,
      stopAtErrors: true,
      isEvalSupported: false,
      useSystemFonts: false,
      useWorkerFetch: false,
      useWasm: false,
    }
    const pdf = await unpdf.getDocumentProxy(data, settings)
    if (pdf.numPages > maxPages) return { problem: `has more than ${maxPages} pages` }
    const { text: pages } = await unpdf.extractText(pdf)
    const hasBlankPage = pages.some((page) => !page.trim())
    // What was filled into a form, and the comments, are no part of a page's text.
    for (const [at, page] of pages.entries()) {
      const notes = (await (await pdf.getPage(at + 1)).getAnnotations()).map((note) =>
        note.fieldValue ? `${note.fieldName}: ${note.fieldValue}` : note.contentsObj?.str,
      )
      pages[at] = [page, ...notes].filter(Boolean).join('\n')
    }
    await pdf.loadingTask.destroy()
    return { text: pages.join('\n\n').trim(), hasBlankPage }
  } catch (error) {
    return {
      problem: (error as Error).name === 'PasswordException' ? 'is encrypted' : 'is damaged',
    }
  }
}
