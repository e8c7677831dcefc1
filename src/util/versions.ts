import { createRequire } from 'node:module'

/** The versions of a package that railtrace supports. */
export interface Versions {
  readonly from: string
  readonly below: string
}

export function isSupported(version: string, { from, below }: Versions): boolean {
  const compare = (other: string) => version.localeCompare(other, 'en', { numeric: true })
  return compare(from) >= 0 && compare(below) < 0
}

export function describeVersions({ from, below }: Versions): string {
  return `${from} to below ${below}`
}

/** The version in a manifest, given by path or package. A bundle has none to read. */
export function readVersion(manifest: string): string | undefined {
  try {
    return createRequire(import.meta.url)(manifest).version
  } catch {
    return undefined
  }
}

/** Throws if the application holds a version of the package `name` that `entry` cannot work with. */
export function assertInstalled(entry: string, name: string, versions: Versions): void {
  const version = readVersion(`${name}/package.json`)
  if (version === undefined || isSupported(version, versions)) return
  throw new Error(
    `${entry} needs ${name} ${describeVersions(versions)}, but ${version} is installed: run \`npm install ${name}@^${versions.from}\``,
  )
}
