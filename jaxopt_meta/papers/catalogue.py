"""The experiments, which can be listed without importing what they run."""

from typing import NamedTuple


class Entry(NamedTuple):
    module: str  # the paper's file, whose EXPERIMENTS has it
    minutes: int  # on two CPU cores, roughly
    about: str


CATALOGUE = {
    "peao-cec2017": Entry("peao", 6, "PEAO against nine rivals on CEC2017"),
    "peao-groups": Entry("peao", 2, "PEAO with 2 to 10 groups on CEC2022"),
    "peao-ablation": Entry("peao", 2, "PEAO without each of its parts on CEC2022"),
    "peao-runtime": Entry("peao", 5, "The runtime of PEAO and four rivals on CEC2022"),
    "peao-bilstm": Entry("peao_bilstm", 120, "A BiLSTM tuned by PEAO and eleven rivals on WDBC and WBC"),
    "sho-networks": Entry("seahorse", 5, "LSTM, GRU and DBN tuned by the Sea-Horse Optimizer on WDBC"),
    "epo-genes": Entry("epo", 20, "Gene selection by EPO and twelve rivals on microarrays"),
    "camel-svm": Entry("camel", 5, "An SVM and its features chosen by Camel and four rivals"),
    "dohho-images": Entry("dohho", 15, "Four backbones tuned by DO-H-HHO and six rivals, on images that --data gives"),
}
