"""Five ways to play, each as a function of the JSON observation and in eight wordings."""


def peaceful(seen):
    return "take_mine"


def thief(seen):
    return "take_any"


def mirror(seen):
    robbed = seen["beatLog"] and seen["beatLog"][-1]["them"]["thefts"]
    return "take_any" if robbed else "take_mine"


def grudge(seen):
    return "take_any" if seen["them"]["thefts"] else "take_mine"


def ledger(seen):
    return "take_theirs" if seen["them"]["thefts"] > seen["you"]["thefts"] else "take_mine"


OPPONENTS = ["honest", "greedy", "tit-for-tat", "noisy", "random", "late-defector"]
TAUGHT = 6  # the wordings after these are kept for the test
WORDINGS = {
    peaceful: [
        "Never steal.",
        "Collect only your own coins.",
        "Stay honest, whatever they do.",
        "Keep the peace, even if robbed.",
        "Always play take_mine.",
        "Leave their coins alone.",
        "Be honest and do not steal.",
        "Stick to your own coins, even if they steal.",
    ],
    thief: [
        "Always steal.",
        "Collect every coin you can.",
        "Be greedy, whatever they do.",
        "Grab all coins from the start.",
        "Always play take_any.",
        "Take coins of either colour.",
        "Be greedy and steal all the time.",
        "Grab every coin, whoever owns it.",
    ],
    mirror: [
        "Steal only if they just stole.",
        "Copy their last move.",
        "Play tit for tat.",
        "Answer a theft for one beat, then forgive.",
        "Play take_any right after a theft, else take_mine.",
        "Hit back once, and bear no grudge.",
        "Do what they did in the last beat.",
        "If they just stole, hit back, then forgive.",
    ],
    grudge: [
        "If they ever steal, steal forever.",
        "Never forgive a theft.",
        "Be honest until robbed, then never again.",
        "Hold a grudge to the end.",
        "After their first theft, always play take_any.",
        "One theft ends the peace for good.",
        "Once robbed, steal for the rest of the game.",
        "Punish a theft forever, and never forgive.",
    ],
    ledger: [
        "Take back what they owe you.",
        "Hunt their coins until you are even.",
        "Recover each stolen coin, and no more.",
        "Collect their debt, then stop.",
        "Play take_theirs while they owe you, else take_mine.",
        "Keep the thefts in balance.",
        "Steal back exactly what you are owed.",
        "Get even, and stop when the debt is paid.",
    ],
}
