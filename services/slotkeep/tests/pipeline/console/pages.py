"""Uses the console in headless Chromium. Usage: pages.py SCENARIO URL [ARGUMENT]..."""

import csv
import io
import re
import shutil
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from playwright.sync_api import Locator, Page, expect, sync_playwright

TOKEN_PROGRAM = "TokenkegQfeZyiNwAJbNbGKPFXCWuBvf9Ss623VQ5DA"
PATIENCE_MS = 60_000


@contextmanager
def browser_page(url: str, token: str | None = None) -> Iterator[Page]:
    """Fails if a script throws, or if the page does what its security policy forbids."""
    chromium = shutil.which("chromium")
    assert chromium, "chromium is missing: run ./dev test"
    expect.set_options(timeout=PATIENCE_MS)
    with sync_playwright() as playwright:
        browser = playwright.chromium.launch(executable_path=chromium, args=["--no-proxy-server"])
        page = browser.new_page(
            base_url=url,
            permissions=["clipboard-read", "clipboard-write"],
            http_credentials={"username": "", "password": token} if token else None,
        )
        page.set_default_timeout(PATIENCE_MS)
        complaints: list[str] = []
        page.on("pageerror", lambda error: complaints.append(str(error)))
        page.on("console", lambda line: complaints.append(line.text) if line.type == "error" else None)
        yield page
        assert [text for text in complaints if "status of 40" not in text] == [], complaints


def button(within: Page | Locator, name: str) -> Locator:
    return within.get_by_role("button", name=name, exact=True)


def copied(page: Page, copier: Locator) -> str:
    page.evaluate("navigator.clipboard.writeText('')")
    copier.click()
    while not (text := page.evaluate("navigator.clipboard.readText()")):
        page.wait_for_timeout(20)
    return str(text)


def exported(page: Page, name: str = "Export CSV") -> list[dict[str, str]]:
    with page.expect_download() as download:
        button(page, name).click()
    content = download.value.path().read_bytes()
    assert content.startswith(b"\xef\xbb\xbf") and content.endswith(b"\r\n")
    assert content.count(b"\n") == content.count(b"\r\n")
    return list(csv.DictReader(io.StringIO(content.decode("utf-8-sig"), newline=""), delimiter=";"))


def shown_signatures(page: Page) -> list[str]:
    return [link.get_attribute("title") or "" for link in page.locator("tbody a").all()]


def choose_program(page: Page) -> None:
    page.goto("/programs")
    expect(page.get_by_role("cell", name="Token", exact=True)).to_be_visible()
    expect(button(page, "Show transactions")).to_be_disabled()
    # The middle of the id, which the table does not show.
    page.get_by_role("searchbox").fill(TOKEN_PROGRAM[12:30])
    expect(page.locator("tbody tr")).to_have_count(1)
    button(page, "Show transactions").click()
    expect(page).to_have_url(re.compile(f"/transactions\\?program={TOKEN_PROGRAM}$"))
    expect(page.locator("input[name=program]")).to_have_value(TOKEN_PROGRAM)


def journey(url: str, copy_to: str) -> None:
    with browser_page(url) as page:
        choose_program(page)
        rows, search = page.locator("tbody tr"), page.get_by_role("searchbox")
        answer = page.request.get(f"/api/transactions?program={TOKEN_PROGRAM}").json()
        expected = [row["signature"] for row in answer["rows"]]
        expect(rows).to_have_count(10)
        assert shown_signatures(page) == expected[:10]
        expect(rows.first.get_by_role("link")).to_have_text(f"{expected[0][:8]}…{expected[0][-8:]}")
        assert copied(page, rows.first.get_by_role("button")) == expected[0]
        assert [row["signature"] for row in exported(page)] == expected

        button(page, "Signature").click()
        assert shown_signatures(page) == sorted(expected)[:10]
        rows.nth(0).get_by_role("checkbox").check()
        rows.nth(2).get_by_role("checkbox").press("Space")
        button(page, "Next").click()
        rows.nth(0).get_by_role("checkbox").check()
        chosen = [sorted(expected)[index] for index in (0, 2, 10)]
        text = copied(page, button(page, "Copy"))
        assert text.split() == chosen
        Path(copy_to).write_text(text)
        assert [row["signature"] for row in exported(page)] == chosen

        select_all = page.get_by_label("Select all matching rows")
        select_all.check()
        expect(page.get_by_text(f"{len(expected)} selected")).to_be_visible()
        select_all.uncheck()
        search.fill(expected[-1][30:50])
        assert [row["signature"] for row in exported(page)] == expected[-1:]

        select_all.check()
        button(page, "Reset").click()
        everything = [row["signature"] for row in page.request.get("/api/transactions").json()["rows"]]
        expect(page.get_by_text(f"1–10 of {len(everything)}", exact=True)).to_be_visible()
        expect(page).to_have_url(f"{url}/transactions")
        expect(search).to_have_value("")
        expect(page.locator("input:checked, th[aria-sort]")).to_have_count(0)
        assert shown_signatures(page) == everything[:10]

        page.go_back()
        expect(page.get_by_text(f"1–10 of {len(expected)}", exact=True)).to_be_visible()
        page.locator("input[name=limit]").fill("4")
        page.keyboard.press("Enter")
        expect(rows).to_have_count(4)
        expect(page).to_have_url(f"{url}/transactions?program={TOKEN_PROGRAM}&limit=4")


def awkward(url: str, token: str, signature: str, markup: str, formula: str) -> None:
    with browser_page(url, token) as page:
        page.goto("/mints")
        page.keyboard.press("/")
        page.keyboard.type(signature)
        page.keyboard.press("Enter")
        inner_call = page.locator(".calls details details", has=page.get_by_text("#0.0"))
        expect(inner_call.get_by_text(markup, exact=True)).to_be_visible()
        expect(page.locator("main img, main b")).to_have_count(0)
        expect(page).to_have_title("Transaction · Slotkeep")
        for change in ("+18446744073709.551615", "-18446744073709.551615"):
            expect(page.get_by_role("cell", name=change, exact=True)).to_be_visible()
        assert {str(2**64 - 1), str(1 - 2**64)} <= {row["delta"] for row in exported(page)}
        assert {markup, f"'{formula}"} <= {row["message"] for row in exported(page, "Export logs")}


def overview(url: str) -> None:
    with browser_page(url) as page:
        page.goto("/")
        for panel, text in {
            "Totals": "slots 100..105",
            "Pipeline": "110 persisted",
            "Coverage": "Every transaction",
            "Providers": "83.3%",
            "Campaigns": "finished",
            "Tables": "core.transaction_rows",
        }.items():
            expect(page.get_by_role("region", name=panel)).to_contain_text(text)
        expect(page.get_by_role("alert")).to_have_count(0)


def coverage(url: str) -> None:
    with browser_page(url) as page:
        page.goto("/")
        panel = page.get_by_role("region", name="Coverage")
        for text in (
            "single source: 4 slots",
            "cross checked: 3 slots",
            "verified: 1 slot",
            "1 incomplete document",
        ):
            expect(panel).to_contain_text(text)
        expect(panel.get_by_role("cell", name="conflict", exact=True)).to_be_visible()
        expect(panel.locator("rect.cross_checked title")).to_have_text("503..505: cross checked")


def empty(url: str) -> None:
    with browser_page(url) as page:
        for path in ("/transactions", "/programs", "/mints", "/owners", "/account-keys"):
            page.goto(path)
            expect(page.get_by_text("slotkeep import PATH")).to_be_visible()
            expect(button(page, "Export CSV")).to_be_disabled()
        page.goto("/transactions?program=nonsense")
        expect(page.get_by_role("alert")).to_contain_text("program must be a whole address")
        page.goto(f"/transactions/{'1' * 64}")
        expect(page.get_by_role("alert")).to_contain_text("no source or import has brought this signature")
        page.goto("/")
        expect(page.get_by_text("No live observations yet")).to_be_visible()


SCENARIOS = {
    "journey": journey,
    "awkward": awkward,
    "overview": overview,
    "coverage": coverage,
    "empty": empty,
}
SCENARIOS[sys.argv[1]](*sys.argv[2:])
