"""PyTorch's op types, by family."""

TORCH_FAMILIES = {
    "matmul": "aten.mm aten.addmm aten.bmm aten.baddbmm",
    "convolution": "aten.convolution aten.convolution_backward",
    "view": "aten.view aten.reshape aten._unsafe_view aten.permute aten.t aten.transpose "
    "aten.squeeze aten.unsqueeze aten.alias aten.detach aten.clone",
}
