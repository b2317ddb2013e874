// Opens a page in Chromium, presses buttons in order, and waits for a text: visit.mjs CHROMIUM URL TEXT [BUTTON...].
import { chromium } from "playwright-core";

const [executablePath, url, text, ...buttons] = process.argv.slice(2);
const browser = await chromium.launch({ executablePath });
try {
  const page = await browser.newPage();
  page.setDefaultTimeout(120_000);
  await page.goto(url);
  for (const name of buttons) {
    await page.getByRole("button", { name }).click();
  }
  await page.getByText(text).first().waitFor();
} finally {
  await browser.close();
}
