export interface PdfText {
  readonly text: string
  /** Whether a page has no text, as a scanned one has not, or text in a font that cannot be decoded. */
  readonly hasUnread: boolean
}

export type Answer = PdfText | { readonly problem: string }

/** A run of text as PDF.js gives it. */
interface Item {
  readonly str: string
  readonly dir: string
  readonly transform: number[]
  readonly width: number
  readonly height: number
}

/** Reads a PDF's pages. A thread gets this function as source text, so it may use nothing but its arguments. */
export async function readPages(
  unpdf: typeof import('unpdf'),
  data: Uint8Array,
  maxPages: number,
  characterMaps?: string,
): Promise<Answer> {
  let hasUnread = false

  /** A PDF may draw the pieces of a line in any order, and with no spaces between them. */
  function layOut(items: readonly Item[]): string {
    type Piece = Item & { start: number; size: number }
    type Line = { pieces: Piece[]; height: number; angle: number; words: number }
    const runs: Line[] = []
    for (const item of items) {
      const [a = 1, b = 0, c = 0, d = 1, x = 0, y = 0] = item.transform
      const angle = Math.atan2(b, a) - (item.dir === 'ttb' ? Math.PI / 2 : 0)
      const [sin, cos, size] = [Math.sin(angle), Math.cos(angle), Math.hypot(c, d) || 1]
      const [piece, height] = [{ ...item, start: x * cos + y * sin, size }, y * cos - x * sin]
      const last = runs.at(-1)
      if (last?.angle !== angle || Math.abs(last.height - height) > size / 2)
        runs.push({ pieces: [], height, angle, words: 0 })
      const run = runs.at(-1) as Line
      run.pieces.push(piece)
      run.words += item.str.split(' ').length
    }
    // The cells of a row belong together. Two columns of prose do not.
    const rows = new Map<string, Line>()
    const lines = runs.filter((run) => {
      const key = `${run.angle} ${Math.round(run.height)}`
      const row = rows.get(key)
      const isApart = !row || Math.min(row.words, run.words) > 4
      if (isApart) rows.set(key, run)
      else row.pieces.push(...run.pieces)
      return isApart
    })
    return lines
      .map(({ pieces }) => {
        pieces.sort((one, other) => one.start - other.start)
        const texts = pieces.flatMap((piece, at) => {
          const { start = piece.start, width = 0, height = 0, dir } = pieces[at - 1] ?? {}
          const gap = (piece.start - start - (dir === 'ttb' ? height : width)) / piece.size
          return gap > 0.1 || gap < -0.3 ? [' ', piece.str] : piece.str
        })
        const isBackwards = 2 * pieces.filter(({ dir }) => dir === 'rtl').length > pieces.length
        return (isBackwards ? texts.reverse() : texts).join('')
      })
      .join('\n')
  }

  class CharacterMaps {
    async fetch({ kind, filename }: { kind: string; filename: string }): Promise<Uint8Array> {
      if (kind === 'cMapUrl' && characterMaps && /^[\w-]+\.bcmap$/.test(filename))
        return new Uint8Array(process.getBuiltinModule('fs').readFileSync(characterMaps + filename))
      hasUnread ||= kind === 'cMapUrl'
      throw new Error('not needed for text')
    }
  }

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
      cMapPacked: true,
      BinaryDataFactory: CharacterMaps,
    }
    const pdf = await unpdf.getDocumentProxy(data, settings)
    if (pdf.numPages > maxPages) return { problem: `has more than ${maxPages} pages` }
    const pages: string[] = []
    for (let number = 1; number <= pdf.numPages; number++) {
      const page = await pdf.getPage(number)
      const { items } = await page.getTextContent()
      const text = layOut((items as Item[]).filter(({ str }) => str?.trim()))
      // A font with no map to Unicode gives its glyphs' numbers, which are often those of control characters.
      hasUnread ||= !text || /[^\P{Cc}\n\t]|\ufffd|\p{Co}{3}/u.test(text)
      // What was filled into a form, and the comments, are no part of a page's text.
      const notes = (await page.getAnnotations()).map((note) =>
        note.fieldValue ? `${note.fieldName}: ${note.fieldValue}` : note.contentsObj?.str,
      )
      pages.push([text, ...notes].filter(Boolean).join('\n'))
    }
    await pdf.loadingTask.destroy()
    return { text: pages.join('\n\n').trim(), hasUnread }
  } catch (error) {
    return {
      problem: (error as Error).name === 'PasswordException' ? 'is encrypted' : 'is damaged',
    }
  }
}
