import { existsSync } from 'node:fs'
import { join } from 'node:path'
import { expect, test } from 'vitest'
import { condaProgram } from '../support/conda.mjs'
import { ROOT, startProgram } from '../support/process.ts'

test.each([
  [[]],
  [['--profile', 'two-tier']],
  [['--profile', 'store']],
  [['--profile', 'clickhouse']],
  [['-f', 'docker-compose.yml', '-f', 'collector/compose.forward.yml']],
])(
  'compose %j pins its images, publishes on loopback, and names files that exist',
  async (flags) => {
    const env = { FORWARD_OTLP_ENDPOINT: 'https://otlp.example.com' }
    const { stdout, stderr } = await startProgram(
      condaProgram('docker-compose'),
      [...flags, 'config', '--format', 'json'],
      { env },
    ).exited
    expect(stderr).toBe('')
    const services = Object.values(JSON.parse(stdout).services)
    expect(services.length).toBeGreaterThanOrEqual(2)
    for (const { image, ports = [], command, volumes } of services) {
      expect(image).toMatch(/:\d+\.\d+\.\d+$/)
      expect(ports.filter((port) => port.host_ip !== '127.0.0.1')).toEqual([])
      for (const { type, source } of volumes ?? [])
        expect(type === 'volume' || existsSync(source)).toBe(true)
      if (/^(?:valkey|clickhouse)\//.test(image)) continue
      expect(volumes).toMatchObject([
        { source: join(ROOT, 'collector'), target: '/etc/railtrace', read_only: true },
      ])
      expect(
        command.filter(
          (flag) => !existsSync(flag.replace('--config=/etc/railtrace', volumes[0].source)),
        ),
      ).toEqual([])
    }
  },
)
