import { readFileSync } from 'node:fs'
import { join } from 'node:path'
import { ROOT } from './process.ts'

/** The runnable examples of a page: the code blocks that start with a file name. */
export function examplesIn(page) {
  const blocks = readFileSync(join(ROOT, page), 'utf8').matchAll(
    /^```js\n(\/\/ (\S+\.[cm]js)\n.*?)^```$/gms,
  )
  return [...blocks].map(([, code, name]) => ({ page, name, code }))
}

/** A file that a page shows as `// name: how it is used`. */
export function recipe(name, page = 'docs/setup.md') {
  const text = readFileSync(join(ROOT, page), 'utf8')
  const start = text.indexOf(`\n// ${name}: `)
  if (start === -1) throw new Error(`${page} has no ${name}`)
  return text.slice(start + 1, text.indexOf('```', start))
}
