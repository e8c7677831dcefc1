import { deflateSync } from 'node:zlib'

/** A PDF with one page for each text, as bytes. An empty text makes a page with none. */
export function makePdf(
  pages,
  {
    trailer = '',
    annotation = '',
    catalog = '',
    content,
    font = '/Type1 /BaseFont /Helvetica',
  } = {},
) {
  const objects = [
    `<< /Type /Catalog /Pages 2 0 R ${catalog} >>`,
    `<< /Type /Pages /Count ${pages.length} /Kids [${pages.map((_, at) => `${4 + 2 * at} 0 R`).join(' ')}] >>`,
    `<< /Type /Font /Subtype ${font} >>`,
    ...pages.flatMap((text, at) => {
      const stream = (content ?? deflateSync(`BT /F1 12 Tf 50 700 Td (${text}) Tj ET`)).toString(
        'latin1',
      )
      return [
        `<< /Type /Page /Parent 2 0 R /MediaBox [0 0 600 800] /Resources << /Font << /F1 3 0 R >> >> /Contents ${5 + 2 * at} 0 R /Annots [${annotation}] >>`,
        `<< /Length ${stream.length} /Filter /FlateDecode >>\nstream\n${stream}\nendstream`,
      ]
    }),
  ]
  let file = '%PDF-1.4\n'
  const rows = objects.map((object, at) => {
    const offset = String(file.length).padStart(10, '0')
    file += `${at + 1} 0 obj\n${object}\nendobj\n`
    return `${offset} 00000 n \n`
  })
  const size = objects.length + 1
  const end = `xref\n0 ${size}\n0000000000 65535 f \n${rows.join('')}trailer\n<< /Size ${size} /Root 1 0 R ${trailer} >>\nstartxref\n${file.length}\n%%EOF`
  return Buffer.from(file + end, 'latin1')
}

const hex = (bytes) => `<${'ab'.repeat(bytes)}>`
export const encryptedPdf = () =>
  makePdf(['Locked'], {
    trailer: `/ID [${hex(16)} ${hex(16)}] /Encrypt << /Filter /Standard /V 1 /R 2 /P -4 /O ${hex(32)} /U ${hex(32)} >>`,
  })

/** The part that holds a PDF, on a path with these traits. */
export function pdfPart(bytes, { through, protocol = 'chat' } = {}) {
  const data = bytes.toString('base64')
  const file = { filename: 'bill.pdf', file_data: `data:application/pdf;base64,${data}` }
  if (through === 'the AI SDK')
    return { type: 'file', mediaType: 'application/pdf', data: new Uint8Array(bytes) }
  if (through === 'LangChain')
    return {
      type: 'file',
      source_type: 'base64',
      mime_type: 'application/pdf',
      data,
      metadata: { filename: 'bill.pdf' },
    }
  return {
    chat: { type: 'file', file },
    responses: { type: 'input_file', ...file },
    messages: { type: 'document', source: { type: 'base64', media_type: 'application/pdf', data } },
    gemini: { inlineData: { mimeType: 'application/pdf', data } },
  }[protocol]
}
