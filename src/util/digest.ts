import { hash } from 'node:crypto'

export function digest(data: string | Uint8Array): string {
  return hash('sha256', data, 'base64')
}
