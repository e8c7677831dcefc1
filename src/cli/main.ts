#!/usr/bin/env node
import { VERSION } from '../telemetry/names.js'
import { messageOf, warn } from '../util/terminal.js'

const HELP = `Usage: railtrace <command> [options]

  demo [text]           Run sample conversations, or your own text, through sample rails
    --base-url <url>    Use an OpenAI-compatible endpoint, with OPENAI_API_KEY if it needs one
    --model <name>      The model to ask there

  serve --config <file> Serve the rails that a module exports, over OpenAI's protocol
    --port <number>     Default 8080
    --host <address>    Default 127.0.0.1. Any other needs RAILTRACE_API_KEY, or the next flag
    --allow-unauthenticated
    --trust-baggage     Take the conversation and round-trip IDs from incoming baggage
    --expose-log        Let clients ask for the generation log, which holds checked text

  -h, --help
  -v, --version

Round trips are printed to stderr. Set OTEL_EXPORTER_OTLP_ENDPOINT to export them instead.`

async function main([command, ...args]: string[]): Promise<void> {
  if (command === undefined || [command, ...args].some((arg) => arg === '--help' || arg === '-h'))
    console.log(HELP)
  else if (command === '--version' || command === '-v') console.log(VERSION)
  else if (command === 'demo') await (await import('./demo.js')).demo(args)
  else if (command === 'serve') await (await import('./serve.js')).serve(args)
  else throw new Error(`unknown command "${command}": see railtrace --help`)
}

try {
  await main(process.argv.slice(2))
} catch (error) {
  warn(messageOf(error))
  process.exitCode = 1
}
// A configuration may have left a timer or a connection open.
setTimeout(() => process.exit(), 1000).unref()
