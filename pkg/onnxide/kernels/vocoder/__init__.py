"""The only kernels that copy onnxruntime's rounding on purpose, here and in templates/vocoder/.

Vocoders such as Kokoro's feed rounding noise to a network: the phase of a bin that is zero in
theory, and the last bit of a very large phase. Any other rounding, however exact, gives another
waveform than the one that their users know.
"""
