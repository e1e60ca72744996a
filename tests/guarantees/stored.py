"""How the oracles read a ledger's JSON. Like them, it imports nothing from the product."""


def records_of(ledger, *kinds):
    return [record for record in ledger["resources"] if record["kind"] in kinds]
