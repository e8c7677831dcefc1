import { existsSync, readdirSync, readFileSync } from 'node:fs'
import { dirname, join } from 'node:path'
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

/** The links in the README and the docs of a package that lead to no file, or to no heading in it. */
export function listBrokenLinks(root) {
  const read = (page) => readFileSync(join(root, page), 'utf8')
  const docs = readdirSync(join(root, 'docs'), { recursive: true }).map((name) => `docs/${name}`)
  const links = ['README.md', ...docs.filter((name) => name.endsWith('.md'))].flatMap((page) =>
    [...read(page).matchAll(/\]\(([^):#]*)(?:#([^)]+))?\)/g)].map(([, file, anchor]) => [
      file ? join(dirname(page), file) : page,
      anchor,
    ]),
  )
  if (links.length === 0) throw new Error(`${root} has no links`)
  return links.filter(
    ([page, anchor]) =>
      !existsSync(join(root, page)) ||
      (anchor && !new RegExp(`^#+ ${anchor.replaceAll('-', '[ -]')}$`, 'im').test(read(page))),
  )
}
